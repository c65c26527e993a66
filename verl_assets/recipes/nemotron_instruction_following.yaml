description: Verifiable instructions, for verl and NeMo Gym
source:
  hub: nvidia/Nemotron-RL-instruction_following
keep_source: true
# NeMo Gym's newer rows hold these fields under `verifier_metadata`.
prompt: '{{ verifier_metadata.prompt | default(prompt | default(none)) }}'
reward:
  scorer: instructions
  answer:
    instruction_id_list: '{{ verifier_metadata.instruction_id_list | default(instruction_id_list | default(none)) }}'
    kwargs: '{{ verifier_metadata.kwargs | default(kwargs | default(none)) }}'
    grading_mode: '{{ verifier_metadata.grading_mode | default(grading_mode | default(none)) }}'
