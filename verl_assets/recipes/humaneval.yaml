description: Python functions to complete from their docstrings
source:
  hub: openai/openai_humaneval
prompt: |-
  Complete this function, and give all of it inside one ```python block.
  ```python
  {{ prompt }}
  ```
reward:
  scorer: python_tests
  answer:
    tests: '{{ test }}'
    setup: '{{ prompt }}'
    entry_point: '{{ entry_point }}'
  solution: '{{ prompt }}{{ canonical_solution }}'
extra_info:
  solution: '{{ prompt }}{{ canonical_solution }}'
