import pytest
from sklearn.base import is_classifier

from distfs import InputError
from distfs.cli.models import MODELS, make_model


@pytest.mark.parametrize("name", MODELS)
def test_named_model_matches_the_task(name):
    assert is_classifier(make_model(name, {}, is_classification=True))
    if MODELS[name].regressor:
        assert not is_classifier(make_model(name, {}, is_classification=False))
    else:
        with pytest.raises(InputError, match="needs classes"):
            make_model(name, {}, is_classification=False)
