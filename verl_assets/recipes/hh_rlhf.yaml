description: Helpful and harmless dialogues, for a learned reward model
source:
  hub: Dahoas/full-hh-rlhf
prompt: '{{ prompt }}'
reward:
  scorer: model
  answer: response
data_source: Dahoas/full-hh-rlhf
ability: alignment
