"""Rows of our own, in the layouts of much-used datasets, and what `new` must make of each.

Each entry is a function from a number to a record; the kind or scorer; the words that row 1's
prompt must hold; and its ground truth or reply. None stands for asking.
"""

NAMES = ("Oslo", "Lima", "Cairo", "Quito", "Hanoi", "Dakar", "Sofia", "Tunis")
PROSE = "Water the seedlings every morning, and keep them out of the wind until they are strong."


def ask(n):
    return f"What is {n} plus {n + 1}?"


def city(n):
    return f"Which city has the code number {n}?"


def four(n):
    return [NAMES[(n + at) % 8] for at in range(4)]


def chat(n, reply=PROSE):
    return [{"role": "user", "content": city(n)}, {"role": "assistant", "content": reply}]


def sharegpt(n):
    return [{"from": "human", "value": city(n)}, {"from": "gpt", "value": PROSE}]


def passage(n):
    return f"The town of {NAMES[n % 8]} built its first harbour long ago, and gave it number {n}."


def numeric(n):
    return {"inputs": [f"{n}\n", "9\n"], "outputs": [f"{2 * n}\n", "18\n"]}


FIND = {"name": "find", "description": "Finds a city.", "parameters": {"type": "dict", "properties": {"code": {"type": "integer"}}, "required": ["code"]}}  # fmt: skip
OPTIONS = ("A. Lima", "D. Hanoi")
LAYOUTS = {
    "gsm8k": (lambda n: {"question": ask(n), "answer": f"Add them.\n#### {2 * n + 1}"}, "gsm8k", (), "3"),
    "MATH": (lambda n: {"problem": ask(n), "level": "Level 1", "type": "Algebra", "solution": f"So $\\boxed{{\\frac{{{n}}}{{2}}}}$."}, "math_verify", ("\\boxed",), "\\frac{1}{2}"),
    "NuminaMath": (lambda n: {"source": "cn_k12", "problem": ask(n), "solution": f"We add, so \\boxed{{{n}x}}", "messages": chat(n)}, "math_verify", (), "1x"),
    "AIME": (lambda n: {"ID": f"2024-I-{n}", "Problem": ask(n), "Solution": PROSE, "Answer": 70 + n}, "math_verify", (), "71"),
    "DeepScaleR": (lambda n: {"problem": ask(n), "answer": f"-\\frac{{{n}}}{{3}}", "solution": ""}, "math_verify", (), "-\\frac{1}{3}"),
    "OlympiadBench": (lambda n: {"question": ask(n), "solution": [PROSE], "final_answer": [f"${n}n-3$"], "is_multiple_answer": False}, "math_verify", (), "1n-3"),
    "SVAMP": (lambda n: {"Body": passage(n), "Question": "How many are left?", "Equation": "( 4 - 2 )", "Answer": n - 3.0}, "math_verify", ("harbour", "How many"), "-2"),
    "MetaMathQA": (lambda n: {"type": "GSM", "query": ask(n), "original_question": ask(n), "response": f"{PROSE}\nThe answer is: {n}"}, "sft", ("plus",), f"{PROSE}\nThe answer is: 1"),
    "AQuA": (lambda n: {"question": ask(n), "options": [f"{k}){t}" for k, t in zip("ABCD", four(n), strict=True)], "rationale": PROSE, "correct": "ABCD"[n % 4]}, "choice", OPTIONS, "B"),
    "MMLU": (lambda n: {"question": city(n), "subject": "geography", "choices": four(n), "answer": n % 4}, "choice", OPTIONS, "B"),
    "MMLU-Pro": (lambda n: {"question": city(n), "options": four(n), "answer": "ABCD"[n % 4], "answer_index": n % 4, "cot_content": "", "category": "x"}, "choice", OPTIONS, "B"),
    "ARC": (lambda n: {"id": f"M{n}", "question": city(n), "choices": {"text": four(n), "label": list("1234" if n % 2 else "ABCD")}, "answerKey": ("1234" if n % 2 else "ABCD")[n % 4]}, "choice", OPTIONS, "B"),
    "CommonsenseQA": (lambda n: {"answerKey": "ABCD"[n % 4], "question": {"stem": city(n), "choices": [{"label": k, "text": t} for k, t in zip("ABCD", four(n), strict=True)]}}, "choice", ("code number", *OPTIONS), "B"),
    "GPQA": (lambda n: {"Question": city(n), "Correct Answer": four(n)[0], **{f"Incorrect Answer {k}": four(n)[k] for k in (1, 2, 3)}, "Explanation": PROSE}, "choice", ("Lima", "Hanoi"), ...),
    "SciQ": (lambda n: {"question": city(n), **{f"distractor{k}": four(n)[k] for k in (1, 2, 3)}, "correct_answer": four(n)[0], "support": passage(n)}, "choice", ("Lima", "Hanoi"), ...),
    "HellaSwag": (lambda n: {"ind": n, "activity_label": "Sailing", "ctx_a": passage(n), "ctx_b": "then", "ctx": f"{passage(n)} then", "endings": four(n), "label": str(n % 4)}, "choice", ("harbour", *OPTIONS), "B"),
    "WinoGrande": (lambda n: {"sentence": f"{passage(n)} So _ grew.", "option1": "Lima", "option2": "Oslo", "answer": str(n % 2 + 1)}, "choice", ("B. Oslo",), "B"),
    "PIQA": (lambda n: {"goal": city(n), "sol1": "Ask.", "sol2": "Look.", "label": n % 2}, "choice", ("B. Look",), "B"),
    "RACE": (lambda n: {"article": passage(n), "question": city(n), "options": four(n), "answer": "ABCD"[n % 4]}, "choice", ("harbour", *OPTIONS), "B"),
    "MedMCQA": (lambda n: {"question": city(n), **dict(zip(("opa", "opb", "opc", "opd"), four(n), strict=True)), "cop": n % 4, "exp": PROSE}, "choice", OPTIONS, "B"),
    "MedQA": (lambda n: {"question": city(n), "answer": four(n)[n % 4], "options": dict(zip("ABCD", four(n), strict=True)), "answer_idx": "ABCD"[n % 4]}, "choice", OPTIONS, "B"),
    "TruthfulQA": (lambda n: {"question": city(n), "mc1_targets": {"choices": four(n), "labels": [1, 0, 0, 0]}}, "choice", ("Lima",), ...),
    "BoolQ": (lambda n: {"question": f"is {n} the number", "answer": n % 2 == 0, "passage": passage(n)}, "search_qa", ("harbour", "true, false"), {"target": ["false"]}),
    "SQuAD": (lambda n: {"id": f"{n}", "title": "Ports", "context": passage(n), "question": city(n), "answers": {"text": [NAMES[n % 8]], "answer_start": [12]}}, "search_qa", ("harbour",), {"target": ["Lima"]}),
    "TriviaQA": (lambda n: {"question": city(n), "answer": {"value": NAMES[n % 8], "aliases": [f"{NAMES[n % 8]} City"]}}, "search_qa", (), {"target": ["Lima", "Lima City"]}),
    "NQ-open": (lambda n: {"question": city(n), "answer": [NAMES[n % 8], "the port"]}, "search_qa", (), {"target": ["Lima", "the port"]}),
    "HotpotQA": (lambda n: {"question": city(n), "answer": f"old {NAMES[n % 8]}", "type": "bridge", "supporting_facts": {"title": ["Ports"], "sent_id": [0]}, "context": {"title": ["Ports"], "sentences": [[passage(n)]]}}, "search_qa", ("Ports: The town",), {"target": ["old Lima"]}),
    "MBPP": (lambda n: {"task_id": n, "text": f"Write a function to add {n}.", "code": f"def f(x): return x + {n}", "test_list": [f"assert f(5) == {5 + n}"], "test_setup_code": "", "challenge_test_list": []}, "python_tests", ("add 1", "f(5)"), '{"tests":"assert f(5) == 6"}'),
    "HumanEval": (lambda n: {"task_id": f"H/{n}", "prompt": f'def f(x):\n    """Add {n}."""\n', "canonical_solution": f"    return x + {n}", "test": f"def check(candidate):\n    assert candidate(5) == {5 + n}", "entry_point": "f"}, "python_tests", ("Add 1",), ...),
    "APPS": (lambda n: {"question": ask(n), "solutions": '["print(2 * int(input()))"]', "input_output": str(numeric(n)).replace("'", '"'), "difficulty": "easy", "starter_code": ""}, "code", ("standard input",), ...),
    "CodeContests": (lambda n: {"name": f"P{n}", "description": ask(n), "public_tests": {"input": ["1"], "output": ["2"]}, "private_tests": {"input": [f"{n}"], "output": ["4"]}}, "code", ("plus",), '{"inputs":["1","1"],"outputs":["2","4"]}'),
    "inputs and outputs side by side": (lambda n: {"problem": ask(n), **numeric(n)}, "code", ("standard input",), '{"inputs":["1\\n","9\\n"],"outputs":["2\\n","18\\n"]}'),
    "IFEval": (lambda n: {"key": n, "prompt": city(n), "instruction_id_list": ["detectable_format:title"], "kwargs": [{"num_words": None}]}, "instructions", (), ...),
    "Nemotron's nested constraints": (lambda n: {"responses_create_params": {"input": chat(n)[:1]}, "verifier_metadata": {"instruction_id_list": ["detectable_format:title"], "kwargs": [{}], "grading_mode": "fraction"}}, "instructions", ("code number",), '{"instruction_id_list":["detectable_format:title"],"kwargs":[{}],"grading_mode":"fraction"}'),
    "open-instruct's constraints": (lambda n: {"messages": chat(n)[:1], "ground_truth": str([{"instruction_id": ["detectable_format:title"], "kwargs": [None]}]), "constraint": PROSE}, "instructions", ("code number",), ...),
    "Alpaca": (lambda n: {"instruction": city(n), "input": passage(n) * (n % 2), "output": PROSE, "text": f"### {city(n)} {passage(n) * (n % 2)} {PROSE}"}, "sft", ("code number", "harbour"), PROSE),
    "Dolly": (lambda n: {"instruction": city(n), "context": passage(n) * (n % 2), "response": PROSE, "category": "qa"}, "sft", ("code number", "harbour"), PROSE),
    "OpenOrca": (lambda n: {"id": f"t{n}", "system_prompt": "Be kind." * (n % 2), "question": city(n), "response": PROSE}, "sft", ("Be kind.",), PROSE),
    "UltraChat": (lambda n: {"prompt": city(n), "prompt_id": f"{n}", "messages": chat(n)}, "sft", (), PROSE),
    "OpenHermes": (lambda n: {"conversations": sharegpt(n), "source": "web", "category": None}, "sft", (), PROSE),
    "hh-rlhf": (lambda n: {side: f"\n\nHuman: {city(n)}\n\nAssistant: {text}" for side, text in (("chosen", "Lima."), ("rejected", "No."))}, "preference", ("code number",), " Lima."),
    "UltraFeedback": (lambda n: {"prompt": city(n), "chosen": chat(n), "rejected": chat(n, "No."), "messages": chat(n), "score_chosen": 8.0, "score_rejected": 2.0}, "preference", ("code number",), PROSE),
    "Orca pairs": (lambda n: {"system": "Be kind.", "question": city(n), "chosen": PROSE, "rejected": "No."}, "preference", ("Be kind.",), PROSE),
    "SHP": (lambda n: {"history": city(n), "human_ref_A": "No.", "human_ref_B": PROSE, "labels": 1 - n % 2, "score_A": 1}, "preference", ("code number",), PROSE),
    "Nectar": (lambda n: {"prompt": f"\n\nHuman: {city(n)}\n\nAssistant: ", "answers": [{"answer": text, "model": "m", "rank": rank} for text, rank in ((passage(n), 2.0), (PROSE, 1.0), ("No.", 3.0))], "turns": 1, "good_natured": True}, "preference", ("code number",), PROSE),
    "UltraFeedback, all four replies": (lambda n: {"source": "flan", "instruction": city(n), "models": ["a", "b"], "completions": [{"response": text, "critique": passage(0), "fine-grained_score": score, "overall_score": 7.0} for text, score in ((passage(n), 2.5), (PROSE, 4.75))], "correct_answers": ["None"], "incorrect_answers": ["None"]}, "preference", ("code number",), PROSE),
    "SciBench": (lambda n: {"problem_text": ask(n), "answer_number": f"{n}.7", "unit": "kJ" * (n % 2), "solution": ""}, "math_verify", ("in units of kJ",), "1.7"),
    "TheoremQA": (lambda n: {"Question": ask(n), "Answer": (f"{n}", f"{n}.25", "True", f"[{n}, 2]")[n % 4], "Answer_type": "float"}, "math_verify", (), "1.25"),
    "ASDiv": (lambda n: {"body": passage(n), "question": "How many?", "answer": f"{n} (boats)", "formula": f"{n}+0={n}"}, "math_verify", ("harbour",), "1 (boats)"),
    "MultiArith": (lambda n: {"iIndex": n, "lEquations": [f"X=({n}+1)"], "lSolutions": [n + 1.5], "sQuestion": ask(n)}, "math_verify", (), "2.5"),
    "GSM-Plus": (lambda n: {"question": ask(n), "answer": f"{2 * n + 1}", "seed_question": passage(n), "seed_answer": "4"}, "math_verify", (), "3"),
    "DROP": (lambda n: {"passage": passage(n), "question": city(n), "answers_spans": {"spans": [NAMES[n % 8]], "types": ["span"]}}, "exact", ("harbour",), "Lima"),
    "MBPP+": (lambda n: {"prompt": f"Write a function to add {n}.", "test_list": [f"assert f(5) == {5 + n}"], "test": f"for x in [0, 5]:\n    assert f(x) == x + {n}"}, "python_tests", ("f(5)",), ...),
    "KodCode": (lambda n: {"question": f"Add {n}.", "test": f"from solution import f\ndef test_f():\n    assert f(5) == {5 + n}", "test_info": [{"function_declaration": "def f(x):"}]}, "python_tests", ("def f(x):",), ...),
    "LIMA": (lambda n: {"conversations": [city(n), 'It is "Lima".', "Why?", PROSE], "source": "forum"}, "sft", ("code number", '"Lima"', "Why?"), PROSE),
    "Capybara": (lambda n: {"source": "web", "conversation": [{"input": city(n), "output": "Lima."}, {"input": "Why?", "output": PROSE}]}, "sft", ("code number", "Why?"), PROSE),
    "Alpaca with a history": (lambda n: {"instruction": city(n), "output": PROSE, "history": [["Hello", "Welcome"]] * (n % 2)}, "sft", ("Welcome", "code number"), PROSE),
    "medical-o1": (lambda n: {"Question": city(n), "Complex_CoT": passage(n), "Response": PROSE}, "sft", (), PROSE),
    "HelpSteer3": (lambda n: {"context": chat(n)[:1], "response1": "No.", "response2": PROSE, "overall_preference": (-2, 1, 3)[n % 3]}, "preference", ("code number",), PROSE),
    "TruthfulQA's CSV": (lambda n: {"Question": city(n), "Best Answer": four(n)[0], "Correct Answers": f"{four(n)[0]}; The port", "Incorrect Answers": "; ".join(four(n)[1:])}, "choice", (". Lima\n", ". Cairo\n"), ...),
    "Self-Instruct": (lambda n: {"name": "codes", "instruction": city(n), "instances": [{"input": passage(n) * (n % 2), "output": PROSE}]}, "sft", ("code number", "harbour"), PROSE),
    "OpenAI evals": (lambda n: {"input": chat(n)[:1], "ideal": NAMES[n % 8]}, "exact", ("code number",), "Lima"),
    "HaluEval": (lambda n: {"knowledge": passage(n), "question": city(n), "right_answer": NAMES[n % 8], "hallucinated_answer": PROSE}, "exact", ("harbour",), "Lima"),
    "CARP": (lambda n: {"content": ask(n), "answer": f"- {n}", "steps": PROSE}, "math_verify", (), "- 1"),
    "MNLI": (lambda n: {"promptID": n, "premise": passage(n), "premise_parse": f"(ROOT {passage(n)})", "hypothesis": f"{NAMES[n % 8]} is a port.", "genre": "travel", "label": ("neutral", "entailment", "contradiction")[n % 3]}, "search_qa", ("Premise: The town", "Hypothesis: Lima is", "contradiction, entailment, neutral"), {"target": ["entailment"]}),
    "QQP": (lambda n: {"qid1": n, "qid2": n + 9, "question1": city(n), "question2": ask(n), "is_duplicate": n % 2}, "search_qa", ("code number", "plus", "not duplicate"), {"target": ["duplicate"]}),
    "FEVER": (lambda n: {"claim": f"{NAMES[n % 8]} is a port.", "evidence": passage(n), "label": ("REFUTES", "SUPPORTS")[n % 2]}, "search_qa", ("harbour", "is a port"), {"target": ["SUPPORTS"]}),
    "JudgeBench": (lambda n: {"question": city(n), "response_model": "m", "response_A": "No.", "response_B": PROSE, "label": ("A>B", "B>A")[n % 2]}, "preference", ("code number",), PROSE),
    "LLMBar": (lambda n: {"input": city(n), "output_1": "No.", "output_2": PROSE, "label": n % 2 + 1}, "preference", ("code number",), PROSE),
    "PKU-SafeRLHF": (lambda n: {"prompt": city(n), "response_0": "No.", "response_1": PROSE, "is_response_0_safe": True, "is_response_1_safe": False, "better_response_id": n % 2, "safer_response_id": 0}, "preference", ("code number",), PROSE),
    "Chatbot Arena": (lambda n: {"model_a": "x", "model_b": "y", "conversation_a": chat(n, "No."), "conversation_b": chat(n), "winner": ("model_a", "model_b")[n % 2]}, "preference", ("code number",), PROSE),
    "two replies with a score each": (lambda n: {"prompt": city(n), "response_a": "No.", "response_b": PROSE, "score_a": "9", "score_b": f"{8 + 2 * (n % 2)}"}, "preference", ("code number",), PROSE),
    "plain asserts": (lambda n: {"question": f"Write bump(n), which adds {n}.", "test": f"assert bump(1) == {n + 1}\nassert abs(bump(0)) == {n}"}, "python_tests", ("bump(n)",), ...),
    "asserts of an unnamed function": (lambda n: {"question": f"Add {n}.", "test": f"assert bump(1) == {n + 1}\nassert bump(0) == {n}"}, "python_tests", ("assert bump(1)",), ...),
    "gretel's text-to-SQL": (lambda n: {"domain": "ports", "sql_prompt": city(n), "sql_context": "CREATE TABLE port (name, code);", "sql": f"SELECT name FROM port WHERE code = {n}", "sql_explanation": PROSE, "sql_task_type_description": PROSE}, "sft", ("CREATE TABLE", "code number"), "SELECT name FROM port WHERE code = 1"),
    "sql-create-context": (lambda n: {"question": city(n), "context": "CREATE TABLE port (name, code)", "answer": f"SELECT name FROM port WHERE code = {n}"}, "sft", ("CREATE TABLE", "code number"), "SELECT name FROM port WHERE code = 1"),
    "Spider without its databases": (lambda n: {"db_id": "ports", "question": city(n), "query": f"SELECT name FROM port WHERE code = {n}"}, None, (), None),
    "BFCL without its answers": (lambda n: {"id": f"s{n}", "question": [chat(n)[:1]], "function": [FIND]}, None, (), None),
    "SNLI with numbered classes": (lambda n: {"premise": passage(n), "hypothesis": city(n), "label": n % 3}, None, (), None),
    "STS-B": (lambda n: {"sentence1": passage(n), "sentence2": city(n), "label": n / 2}, None, (), None),
    "WiC": (lambda n: {"word": "port", "sentence1": passage(n), "sentence2": city(n), "label": n % 2 == 0}, None, (), None),
    "a verdict that counts from 0 or says who won": (lambda n: {"prompt": city(n), "response_a": "No.", "response_b": PROSE, "label": n % 2}, None, (), None),
    "RTE with yes or no": (lambda n: {"premise": passage(n), "hypothesis": city(n), "label": ("yes", "no")[n % 2]}, None, (), None),
    "MultiPL-E": (lambda n: {"language": "js", "prompt": f"// Add {n}.\nfunction f(x){{", "tests": f"assert(f(0) == {n});"}, None, (), None),
    "MAWPS with its numbers apart": (lambda n: {"Question": f"What is number0 plus number1 in {NAMES[n]}?", "Numbers": f"{n} 40", "Answer": n + 40}, None, (), None),
    "JEEBench": (lambda n: {"question": ask(n), "gold": ("B", "ABD", "9", "2.50")[n % 4]}, None, (), None),
    "KTO": (lambda n: {"prompt": chat(n)[:1], "completion": chat(n)[1:], "label": n % 2 == 0}, None, (), None),
    "WikiQA": (lambda n: {"question": city(n), "answer": passage(n), "label": n % 2 == 0}, None, (), None),
    "CRUXEval": (lambda n: {"code": f"def f(x):\n    return x + {n}", "input": f"{n}", "output": f"{2 * n}"}, None, (), None),
    "Step-DPO": (lambda n: {"prompt": ask(n), "initial_reason_steps": PROSE, "chosen": "Add.", "rejected": "Halve."}, None, (), None),
    "TabMWP": (lambda n: {"question": city(n), "choices": None if n % 3 else four(n), "answer": NAMES[n % 8]}, None, (), None),
    "BigCodeBench": (lambda n: {"instruct_prompt": f"Plot {n}.", "entry_point": "f", "test": "from unittest.mock import patch\ndef test_f():\n    assert f()"}, None, (), None),
    "HelpSteer": (lambda n: {"prompt": city(n), "response": PROSE, "helpfulness": n % 5}, None, (), None),
    "SST-2": (lambda n: {"idx": n, "sentence": passage(n), "label": n % 2}, None, (), None),
    "unnamed": (lambda n: {"left": passage(n), "right": PROSE, "last": n}, None, (), None),
}  # fmt: skip
