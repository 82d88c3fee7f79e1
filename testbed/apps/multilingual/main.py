"""A hotel's front desk, in Chinese, Russian and Arabic."""

from observer import send


def 房间(turn):
    return "\n".join(f"・{number}号：{turn}晚" for number in (101, 102))


def build(turn):
    return (
        "你是酒店前台助理。\n\n"
        "【状态】\n"
        f"时间：12:0{turn}\n"
        f"还有{9 - turn}间空房\n\n"
        "## 预订\n"
        f"{房间(turn)}\n\n"
        "## Погода\n"
        f"Сейчас {turn} градусов\n\n"
        "## الضيوف\n"
        f"عدد الضيوف: {turn}\n"
    )


for turn in range(3):
    send(build(turn))
