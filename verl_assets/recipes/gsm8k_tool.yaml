description: GSM8K with a checking tool and interaction settings
extends: gsm8k_tool_agent
agent_name: null
interaction:
  query: '{{ question }} Let''s think step by step and output the final answer after `####`.'
  ground_truth: '{{ verl.ground_truth }}'
