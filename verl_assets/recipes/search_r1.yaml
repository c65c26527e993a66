description: Open questions, answered with a search tool
source:
  hub: PeterJinGo/nq_hotpotqa_train
  files:
    train: train.parquet
    test: test.parquet
prompt:
  - role: system
    content: You answer questions truthfully, and look up what you do not know.
  - role: user
    content: >-
      Think inside <think> </think> tags whenever you learn something new. To look something up,
      write a query inside <tool_call> </tool_call> tags; the results come back inside
      <tool_response> </tool_response> tags, and you may search again. When you know enough, give
      a short answer with no explanation inside <answer> </answer> tags, such as
      <answer> Lisbon </answer>. Question: {{ question }}
reward:
  scorer: search_qa
  answer: golden_answers
data_source: 'searchR1_{{ data_source }}'
extra_info:
  question: '{{ question }}'
tools:
  search:
    create_kwargs:
      ground_truth:
        target: '{{ verl.ground_truth.target | list }}'
      question: '{{ question }}'
      data_source: '{{ verl.data_source }}'
