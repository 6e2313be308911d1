"""Documents with questions and gold answers, in SQuAD's format."""

import json


def documents(path):
    """Each article's text, with its questions and their answers."""
    for article in json.loads(path.read_text(encoding="utf-8"))["data"]:
        paragraphs = article["paragraphs"]
        questions = [
            (qa["question"], [answer["text"].strip() for answer in qa["answers"]])
            for paragraph in paragraphs
            for qa in paragraph["qas"]
        ]
        yield "\n\n".join(paragraph["context"] for paragraph in paragraphs), questions


def share_kept(articles, select):
    """The share of answers that stand whole in a passage, with a quarter of the characters."""
    kept = []
    for text, questions in articles:
        for question, answers in questions:
            found = select(text, question, len(text) // 4)
            assert sum(map(len, found)) <= len(text) // 4
            kept.append(any(answer in passage for answer in answers for passage in found))
    return sum(kept) / len(kept)
