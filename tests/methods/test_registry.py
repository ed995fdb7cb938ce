import pytest

from mmda_jax import default_config
from mmda_jax.core import UserError
from mmda_jax.methods import dann, mmd
from mmda_jax.methods.registry import METHODS, register_method


def test_a_users_method_gets_a_config_section_and_can_be_registered_again():
    try:
        register_method("mine", dann.METHOD)
        register_method("mine", mmd.METHOD)
        assert default_config("subjects").mine.to_dict() == {"discrepancy": 1.0}
    finally:
        del METHODS["mine"]


@pytest.mark.parametrize(("name", "cause"), [("seal", "built-in"), ("my.method", "section")])
def test_refuses_a_name(name, cause):
    with pytest.raises(UserError, match=cause):
        register_method(name, dann.METHOD)
