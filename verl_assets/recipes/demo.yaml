description: A few word problems that ship with the package
source:
  path: demo
prompt: '{{ question }} Let''s think step by step and output the final answer after "####".'
reward:
  scorer: gsm8k
  answer: answer
  extract: hash_number
