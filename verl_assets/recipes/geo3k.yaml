description: Geometry problems with diagrams
source:
  hub: hiyouga/geometry3k
prompt:
  - role: user
    content: >-
      {{ problem }} You FIRST think about the reasoning process as an internal monologue and then
      provide the final answer. The reasoning process MUST BE enclosed within <think> </think>
      tags. The final answer MUST BE put in \boxed{}.
images: images
reward:
  scorer: geo3k
  answer: answer
extra_info:
  answer: '{{ answer }}'
  question: '{{ problem }}'
