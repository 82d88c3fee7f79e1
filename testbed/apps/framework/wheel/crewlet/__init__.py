from pathlib import Path


class Agent:
    def __init__(self, goal, tools):
        self.goal, self.tools = goal, tools

    def tool_lines(self, step):
        return "\n".join(f"- {tool} ({step} calls)" for tool in self.tools)

    def prompt(self, step):
        closing = (Path(__file__).parent / "prompts/closing.yaml").read_text()
        return (
            "# Your personal goal\n"
            f"{self.goal}\n\n"
            "# Tools\n"
            "You only have access to the following tools:\n"
            f"{self.tool_lines(step)}\n\n"
            "# Progress\n"
            f"You are now at step {step} of your reasoning.\n\n"
        ) + closing.partition("|\n")[2].format(left=9 - step)
