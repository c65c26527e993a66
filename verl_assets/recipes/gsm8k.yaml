description: Grade-school word problems
source:
  hub: openai/gsm8k
  config: main
prompt:
  - role: user
    content: '{{ question }} Let''s think step by step and output the final answer after "####".'
reward:
  scorer: gsm8k
  answer: answer
  extract: hash_number
extra_info:
  answer: '{{ answer }}'
  question: '{{ question }}'
