from cachewhy_collector.diagnosis.rules import Rules


def test_an_open_model_gets_its_hosts_rule_and_not_that_of_the_model_it_is_named_after():
    rules, model = Rules(), "qwen3-claude-opus-distill"
    assert rules.find("llm.internal", model).style is None
    assert rules.find("api.moonshot.ai", model).style == "prefix"
