description: Geometry problems with a checking tool
extends: geo3k
prompt:
  - role: system
    content: >-
      Study the diagram and work through the problem one step at a time. Once you have a result,
      check it with the `calc_geo3k_reward` tool, and revise it if the check fails.
  - role: user
    content: >-
      {{ problem }} You FIRST think about the reasoning process as an internal monologue and then
      provide the final answer. The reasoning process MUST BE enclosed within <think> </think>
      tags. The final answer MUST BE put in \boxed{}.
tools:
  calc_geo3k_reward:
    create_kwargs:
      ground_truth: '{{ verl.ground_truth }}'
