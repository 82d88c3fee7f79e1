import shop
from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool

MODEL = f"anthropic/{shop.CLAUDE}"


def support(conversation_id, questions):
    llm = LLM(model=MODEL)
    # ADVICE
    tools = [tool("look_up")(shop.look_up)]
    clerk = Agent(role="Clerk", goal="Find parcels", backstory=shop.RULES, llm=llm, tools=tools)
    task = Task(description=questions[0], expected_output="Where the parcel is", agent=clerk)
    Crew(agents=[clerk], tasks=[task], tracing=False).kickoff()  # CALL


for conversation in shop.conversations():
    support(*conversation)
