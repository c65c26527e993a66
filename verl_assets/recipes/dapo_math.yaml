description: DAPO's mathematics problems, already in verl's shape
source:
  hub: BytedTsinghua-SIA/DAPO-Math-17k
prompt:
  messages: prompt
reward:
  scorer: math_dapo
  answer: reward_model.ground_truth
  style: '{{ reward_model.style }}'
ability: '{{ ability }}'
curate:
  duplicates: drop  # the source has each prompt 100 times
extra_info:
  source_index: '{{ extra_info.index }}'
