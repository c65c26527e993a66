description: GSM8K with a checking tool, in the tool agent loop
extends: gsm8k
prompt:
  - role: system
    content: >-
      Work through the problem one step at a time. Once you have a result, check it with the
      `calc_gsm8k_reward` tool, and revise it if the check fails. End with `#### <answer>`.
  - role: user
    content: '{{ question }} Let''s think step by step and output the final answer after `####`.'
agent_name: tool_agent
tools:
  calc_gsm8k_reward:
    create_kwargs:
      ground_truth: '{{ verl.ground_truth }}'
