"""Puts a report of training that is written in another language into the English words that the rest can read.

Only a line with both a counter and a loss is translated. Elsewhere the words around a counter may say that it waits or
fails, and a counter with no loss could not show that a run still learns.
"""

import re
import unicodedata

# Spanish, Portuguese, French, Italian, German, Russian, Chinese, Japanese and Korean.
_SPELLINGS = {
    "loss": "pérdida perdida perda perte perdita verlust потери потеря 损失 损失值 損失 손실",
    "epoch": "época epoca époque epoque epoche эпоха 轮 轮次 輪 周期 エポック 에포크 에폭",
    "batch": "lote lot lotto батч пакет 批 批次 バッチ 배치",
    "step": "paso passo étape etape schritt шаг 步 步数 ステップ 스텝",
    "iteration": "iteración iteracion iteração itération iterazione итерация 迭代 反復 반복",
    "train": "entrenamiento treino treinamento entraînement addestramento обучение 训练 訓練 学習 훈련 학습",
    "validation": "validación validacion validação validazione validierung валидация 验证 驗證 検証 검증",
    "test": "prueba teste тест 测试 測試 テスト 테스트",
    "accuracy": "precisión exactitud acurácia précision accuratezza genauigkeit точность 准确率 準確率 精度 정확도",
}
_ENGLISH = {spelling: word for word, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# Chinese and Japanese put no space between words.
_LETTER = "[a-zà-ÿа-я]"


def _any_of(spellings: list[str]) -> str:
    return f"(?<!{_LETTER})(?:{'|'.join(sorted(spellings, key=len, reverse=True))})(?!{_LETTER})"


_LOSS = re.compile(rf"(?:{_SPELLINGS['loss'].replace(' ', '|')})\W{{0,6}}?(?:\d++\.\d|nan|inf)")
_WORD = re.compile(_any_of(list(_ENGLISH)))
# "The 3rd epoch".
_ORDINAL = re.compile(rf"第 ?(\d++(?:/\d++)?) ?个?({_any_of(list(_ENGLISH))})")
_COUNTER = re.compile(r"\b(?:epoch|batch|step|iteration)[\s:=\[]*+\d")


def in_english(text: str) -> str:
    """The line with its words of training translated, or else as it was."""
    if not _LOSS.search(lower := text.lower()):
        return text
    translated = _WORD.sub(lambda word: f" {_ENGLISH[word[0]]} ", _ORDINAL.sub(r" \2 \1 ", lower))
    translated = unicodedata.normalize("NFKC", translated)  # Full-width colons and commas become plain.
    return translated if _COUNTER.search(translated) else text
