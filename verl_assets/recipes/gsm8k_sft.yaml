description: GSM8K's worked solutions, for supervised training
extends: gsm8k
reward: null
sft:
  response: answer
