description: The 30 problems of AIME 2024, each 32 times, for evaluation
extends: dapo_math
source:
  hub: BytedTsinghua-SIA/AIME-2024
  splits: {test: train}
curate:
  duplicates: report  # the copies are meant: verl averages over them
extra_info:
  raw_problem: '{{ extra_info.raw_problem }}'
