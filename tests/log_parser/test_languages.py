"""A report of training in another language reads as the English one does."""

import pytest

from stallwatch.model.health import Measure
from stallwatch.parsers.logs import Grade, LogParser, TrainingHealth


@pytest.mark.parametrize(
    ("line", "step"),
    [
        ("Época 2, lote 30: pérdida 0.25", "epoch 2, batch 30"),
        ("[INFO] época 2 | passo 30/90 | perda=0.25", "epoch 2, step 30/90"),
        ("Époque 2/9 - perte : 0.25", "epoch 2/9"),
        ("Iterazione 30, perdita: 0.25", "iteration 30"),
        ("Epoche [2/9], Schritt [30/90], Verlust: 0.25", "epoch 2/9, step 30/90"),
        ("Эпоха 2, шаг 30, потери: 0.25", "epoch 2, step 30"),
        ("第2轮 第30批 损失 0.25", "epoch 2, batch 30"),
        ("第2/9轮，步数：30，训练损失：0.25", "epoch 2/9, step 30"),  # noqa: RUF001
        ("エポック2 ステップ30 損失:0.25", "epoch 2, step 30"),
        ("에포크 2, 배치 30, 손실: 0.25", "epoch 2, batch 30"),
        ("step 30 损失 0.25", "step 30"),
    ],
)
def test_a_counter_beside_a_loss_is_progress(line, step):
    event = LogParser().read(line)
    assert (event.grade, event.step, event.loss) == (Grade.PROGRESS, step, 0.25)


@pytest.mark.parametrize(
    "line", ["Esperando el lote {}", "Reintentando el paso {}", "第{}批 重试", "pérdida 0.{}", "pilote {} perte 0.5"]
)
def test_a_counter_or_a_loss_alone_stays_a_sign_of_life(line):
    parser = LogParser()
    assert {parser.read(line.format(n), at=60 * n).grade for n in range(1, 9)} == {Grade.DOUBT}


def test_a_validation_loss_is_not_the_training_loss():
    event = LogParser().read("第2轮 训练损失 0.25 验证损失 nan 准确率 0.9")
    assert event.health is TrainingHealth.SOUND
    assert [each.measure for each in event.vitals if each.value == 0.9] == [Measure.ACCURACY]
