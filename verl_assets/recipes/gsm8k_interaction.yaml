description: GSM8K with a partner who says when an answer is wrong
extends: gsm8k
prompt:
  - role: system
    content: >-
      Work through the problem one step at a time. If you are told that your result is wrong,
      look for the mistake and try again. End with `#### <answer>`.
  - role: user
    content: '{{ question }} Let''s think step by step and output the final answer after `####`.'
interaction:
  name: gsm8k
  query: '{{ question }} Let''s think step by step and output the final answer after `####`.'
  ground_truth: '{{ verl.ground_truth }}'
