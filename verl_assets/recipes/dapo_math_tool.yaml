description: DAPO's problems with a code interpreter
extends: dapo_math
tools:
  code_interpreter:
    create_kwargs:
      ground_truth: '{{ verl.ground_truth }}'
