description: Both replies of each helpful and harmless pair, for supervised training
source:
  hub: Dahoas/full-hh-rlhf
prompt: '{{ prompt }}'
sft:
  response: [chosen, rejected]
