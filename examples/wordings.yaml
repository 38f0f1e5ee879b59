# Names that differ only after the @ share their labels.
abusive@plain: Is this message abusive?
abusive@vague: Is this message bad?
abusive@insult: Does the writer insult or threaten anyone?
