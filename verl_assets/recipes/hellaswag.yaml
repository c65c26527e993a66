description: Choosing how an everyday scene goes on
source:
  hub: Rowan/hellaswag
  # The test split was published without labels.
  splits: [train, validation]
  where: label | default('') | string | trim != ''
transform: hellaswag.py:tidy
prompt: '{{ scene }}'
reward:
  scorer: model
  answer: '{{ label | int }}'
  fields:
    eval: multiple_choice
    choices: '{{ endings | list }}'
data_source: Rowan/hellaswag
ability: nlp
