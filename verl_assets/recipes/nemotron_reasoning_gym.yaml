description: Generated reasoning puzzles, for verl and NeMo Gym
source:
  hub: nvidia/Nemotron-RL-ReasoningGym-v1
  files:
    train: data/train.jsonl
keep_source: true
prompt: |-
  {{ question }}
  Give the final answer inside <answer> </answer> tags.
reward:
  scorer: reasoning_gym
  answer: answer
