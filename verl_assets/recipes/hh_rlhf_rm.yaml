description: Helpful and harmless pairs, to train a reward model
source:
  hub: Dahoas/full-hh-rlhf
  splits: [train]
  test_size: 0.25
  shuffle: false
prompt: '{{ prompt }}'
preference:
  chosen: chosen
  rejected: rejected
