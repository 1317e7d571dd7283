import pytest

from tests.questions import page, qa, squad
from tests.tables import CITIES, asked, write_task


@pytest.fixture
def built_task(pretrain, classify, ask, tabulate, corpus, tmp_path):
    """Builds a small dataset of the task named."""
    questions = squad(("Rain falls in Rome.", qa("a", "Where?", ("Rome", 14))))
    rows = [asked("Which is old?", (1, 0), more=(1,)), asked("Which is big?", (0, 0), more=(0,))]

    def tables(task, **settings):
        folder = write_task(
            tmp_path / task, {"t.csv": CITIES}, ("class_index",), train=rows, dev=rows
        )
        return tabulate(folder, task, **settings)

    pages = [page(1, "<P> rain falls here </P>", long=0, short=[(1, 2)])]
    builders = {
        "pretraining": lambda: pretrain(corpus.path, tokenizer=corpus.vocab, dev_fraction=0.1),
        "classification": lambda: classify("text,label\nrain,wet\nthe sun,dry\n"),
        "regression": lambda: classify("text1,text2,score\nrain,sun,3.8\nx,y,1\n", regression=True),
        "squad": lambda: ask(questions, questions),
        "nq": lambda: ask(pages, pages, nq=True),
        "table_qa": lambda: tables("sqa"),
        "table_entailment": lambda: tables("tabfact"),
        "table_pretraining": lambda: tables("pretraining"),
    }
    return lambda task: builders[task]()
