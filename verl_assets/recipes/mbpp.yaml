description: Short Python tasks, each with three asserts
source:
  hub: google-research-datasets/mbpp
  config: sanitized
prompt: |-
  {{ prompt }}
  It must pass this test:
  {{ test_list[0] }}
  Write the solution in Python, inside one ```python block.
reward:
  scorer: python_tests
  answer:
    tests: '{{ test_list }}'
    setup: '{{ test_imports }}'
  solution: code
extra_info:
  solution: '{{ code }}'
