description: Competition mathematics
source:
  hub: DigitalLearningGmbH/MATH-lighteval
prompt:
  - role: user
    content: '{{ problem }} Let''s think step by step and output the final answer within \boxed{}.'
reward:
  scorer: math
  answer: solution
  extract: boxed
