"""The names that published datasets give their fields, spelled as `key_of` spells them.

Where order matters, the likeliest name comes first.
"""


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


QUESTIONS = _names("""
    question problem prompt query instruction input question_text question_stem stem
    problem_statement problem_text problem_description question_content instruct_prompt
    instructions inputs inputs_pretokenized user_prompt user_input user_message user human q
    s_question questions frage pregunta pergunta domanda вопрос 问题 题目 質問 問題 질문
""")
DIALOGUES = _names("messages conversations conversation dialogue dialog chat turns")
TOOLS = _names("tools functions function")
SYSTEM = _names("system system_prompt system_message")
PASSAGES = _names("""
    definition context contexts passage passages paragraph paragraphs body article story narrative
    document documents background scenario situation premise flores_passage sql_context schema
    knowledge table text sentence
""")
"""What a question is about. These go before it."""
SUPPLEMENTS = _names("input inputs input_format output_format constraints")
"""What completes a question or an instruction. These go after it."""

ANSWERS = _names("""
    ground_truth final_answer gold_answer golden_answer golden_answers gold_answers expected_answer
    correct_answer reference_answer true_answer gt_answer groundtruth gt final_decision
    best_answer right_answer ideal golden
    multiple_choice_answer short_answer short_answers answer_number final_ans answer_key answer
    answers possible_answers correct_answers answers_spans l_solutions ans antwort respuesta
    resposta réponse risposta ответ 答案 回答 답변 정답
""")
SOLUTIONS = _names("solution solutions")
REPLIES = _names("response output completion reply assistant generated_solution outputs gpt")
LABELS = _names("target targets targets_pretokenized gold result expected expected_output label")
"""Often the answer, but as often a class's number or a verdict on another field."""
ALIASES = _names("aliases answer_aliases alternative_answers accepted_answers acceptable_answers")
VERDICTS = _names("is_correct correct correctness is_accepted accepted followed passed")
RATINGS = _names("score reward rating helpfulness correctness label acc overall_score")

NEVER_ASKED = frozenset(
    _names("""
    answer answers aliases solution solutions explanation explanations exp rationale rationales
    reasoning thought thinking think cot analysis steps decomposition proof derivation lecture
    response responses reply replies output outputs completion completions generation generations
    attempt attempts trajectory trajectories prediction predictions chosen rejected
    support supporting evidence fact facts combinedfact equation equations formula program
    messages conversations meta metadata info original orig revision feedback comment comments
    note notes title titles category subject topic subtopic skill tags license citation
    difficulty revised canary seed ev nev right wrong model source
    author url urls link links id uuid validator writer annotator grade pages results phrases
    """)
)
"""A field with one of these words in its name describes or solves the question, and the prompt
is whole without it."""
ALWAYS_ASKED = frozenset(
    PASSAGES
    + TOOLS
    + _names("input choices options code history hypothesis claim starter_code numbers nums")
    + _names("db_id db_schema")
)
"""A prompt that leaves one of these out is probably not whole, however short the field is."""

HEADER_HINTS = frozenset(
    name.replace("_", space)
    for name in (*QUESTIONS, *ANSWERS, *REPLIES, *SOLUTIONS, "messages", "conversations", "label")
    for space in ("_", " ", "")
    if len(name) > 5 or name in ("query", "input", "label")
) | {"target", "chosen"}
