description: Verifiable instructions, for verl and NeMo Gym
source:
  hub: nvidia/Nemotron-RL-instruction_following
keep_source: true
prompt: '{{ prompt }}'
reward:
  scorer: external
  answer: '{{ {"instruction_id_list": instruction_id_list, "kwargs": kwargs} | tojson }}'
ability: instruction_following
