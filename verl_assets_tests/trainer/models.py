"""Folders that hold all that `launch` reads of a model."""

import json

TURNS = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls or [] %}CALL{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\nOPENING{% endif %}"
)
HERMES = "<tool_call>\n{{ call.function | tojson }}\n</tool_call>"
XML = "<tool_call>\n<function={{ call.function.name }}>{{ call.function.arguments }}</function>"
BARE_JSON = "{{ call.function | tojson }}"
THINKING = "<think>\n{% if enable_thinking is false %}\n</think>\n\n{% endif %}"


def model(project, name="model", call="", opening="", **config):
    template = TURNS.replace("CALL", call).replace("OPENING", opening)
    project.write(f"{name}/chat_template.jinja", template)
    config = {"max_position_embeddings": 32768, "num_attention_heads": 28, **config}
    return project.write(f"{name}/config.json", json.dumps(config)).parent
