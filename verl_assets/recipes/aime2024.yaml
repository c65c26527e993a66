description: The 30 problems of AIME 2024, each 32 times
extends: dapo_math
source:
  hub: BytedTsinghua-SIA/AIME-2024
extra_info:
  raw_problem: '{{ extra_info.raw_problem }}'
