description: Programming problems with tests
source:
  hub: codeparrot/apps
  files:
    train: train.jsonl
    test: test.jsonl
  # Some problems were published without tests.
  where: input_output | default('') | trim not in ('', '{}')
prompt: |-
  {{ question }}

  {% if starter_code | default('') | trim -%}
  Complete this code:
  ```python
  {{ starter_code }}
  ```
  {%- elif (input_output | fromjson).fn_name -%}
  Write the function `{{ (input_output | fromjson).fn_name }}`.
  {%- else -%}
  Read from standard input, and write to standard output.
  {%- endif %}
  Give your solution in one ```python block.
reward:
  scorer: code
  answer: input_output
  solution: '{{ (solutions | default("[]", true) | fromjson)[0] }}'
extra_info:
  difficulty: '{{ difficulty }}'
