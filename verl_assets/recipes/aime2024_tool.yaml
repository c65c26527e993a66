description: AIME 2024 with a code interpreter
extends: aime2024
tools:
  code_interpreter:
    create_kwargs:
      ground_truth: '{{ verl.ground_truth }}'
