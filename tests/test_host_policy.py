"""Acting from NumPy equals Keras, and a network that cannot be read acts through TensorFlow."""

import random

import gymnasium as gym
import keras
import numpy as np
import pytest
from keras import layers, ops

import tfrl
from tests.support import slow, tiny, train
from tfrl.algorithms.continuous.settings import DDPGSettings
from tfrl.networks.dueling import Dueling
from tfrl.policies import layer_formulas
from tfrl.policies.encoder import Encoder
from tfrl.policies.last_hidden import up_to_last_hidden
from tfrl.policies.operations import KINDS
from tfrl.policies.policy import Policy, as_is
from tfrl.spaces import array_ops
from tfrl.spaces.observations import ObservationLayout

VECTOR, IMAGE = gym.spaces.Box(-3, 3, (6,)), gym.spaces.Box(-3, 3, (9, 10, 4))
OBSERVATIONS = np.random.default_rng(0).normal(size=(8, 2)).astype(np.float32)


def observe(space, count):
    return ObservationLayout(space).random(np.random.default_rng(count), count)


def policy_of(body, space=VECTOR, mode="graph", outputs=3):
    """The policy of a functional model that is `body` and then a Dense layer."""
    encoder = Encoder(ObservationLayout(space), DDPGSettings())
    is_list = isinstance(encoder.shape, list)
    given = list(map(keras.Input, encoder.shape)) if is_list else keras.Input(encoder.shape)
    network = keras.Model(given, layers.Dense(outputs)(layers.Flatten()(body(given))))
    return Policy(encoder, network, as_is, None, observe(space, 5), mode)


def move_weights(network):
    generator = np.random.default_rng(1)
    for weight in network.weights:
        values = generator.normal(0, np.prod(weight.shape[:-1]) ** -0.5, weight.shape)
        weight.assign(np.abs(values) + 0.1 if "variance" in weight.name else values)


def assert_equals_keras(policy, space=VECTOR):
    move_weights(policy.network)
    policy.refresh()
    for count in (1, 7):
        obs = observe(space, count)
        expected = policy.network(policy.encoder(array_ops, obs), training=False)
        assert policy.outputs(obs).dtype == np.float32
        np.testing.assert_allclose(policy.outputs(obs), expected, rtol=2e-5, atol=2e-5)


def residual(x):
    y = layers.ReLU()(layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same")(x)))
    return ops.relu(x + layers.BatchNormalization()(layers.Conv2D(4, 3, padding="same")(y)))


def shared(x):
    layer = layers.Dense(6, "tanh")
    return layer(layer(x)) * layer(x)


def nested(x):
    first, second = keras.Input((6,)), keras.Input((6,))
    inner = keras.Model([first, second], [layers.Dense(6)(first) - second, ops.tanh(first)])
    block = keras.Sequential([layers.Dense(6), layers.BatchNormalization()])
    return layers.Subtract()(inner(inner([x, block(x, training=False)])))


def dueling(size, layer=layers.Dense):
    streams = (keras.Sequential([layer(5, "relu"), layer(units)]) for units in (size, 3 * size))
    return Dueling(*streams)


def as_sequence(*stack):
    return keras.Sequential([layers.Reshape((-1, 4)), *stack])


def with_lora(x):
    return layers.Dense(4, lora_rank=2, name="mine")(x)


def quantized(x):
    y = (layer := layers.Dense(4, name="mine"))(x)
    layer.quantize("int8")
    return y


class Dense(layers.Dense):
    """It has the name of a layer that can be read, and even computes the same."""


class Subclassed(keras.Model):
    def __init__(self, features, size):
        super().__init__(name="mine")
        self.last = layers.Dense(size, "tanh")

    def call(self, x):
        return self.last(x * x)


def tanh(x):
    return ops.tanh(x)


ACTIVATIONS = "relu relu6 leaky_relu elu selu gelu tanh sigmoid silu softplus softmax".split()  # noqa: SIM905
ON_VECTORS = {
    **{name: layers.Dense(5, name) for name in [*ACTIVATIONS, "mish", "swish"]},
    **{f"ops.{name}": lambda x, name=name: getattr(ops, name)(3 * x) for name in ACTIVATIONS},
    "activation layer": layers.Activation("gelu"),
    "activation function": lambda x: keras.activations.relu(x, 0.1, 2.0, 0.5),
    "relu with options": layers.ReLU(max_value=2, negative_slope=0.1, threshold=0.5),
    "relu up to zero": layers.ReLU(max_value=0),
    "leaky relu": layers.LeakyReLU(0.4),
    "elu with alpha": layers.ELU(0.5),
    "no bias": layers.Dense(4, use_bias=False),
    "noisy": tfrl.NoisyDense(4, "relu"),
    "dueling": dueling(1),
    "dueling atoms": dueling(4, tfrl.NoisyDense),
    "shared": shared,
    "nested": nested,
    "constants": lambda x: (1 - x) * np.arange(6, dtype=np.float32) / 2 + 0.5,
    "merges": lambda x: layers.Multiply()([layers.Add()([x, x, ops.tanh(x)]), x]),
    "concatenate": lambda x: layers.Concatenate()([x, ops.concatenate([x * x, x], 1)]),
    "reshape": lambda x: layers.Dense(2)(ops.reshape(x, (-1, 2, 3))),
    "flatten of a vector": layers.Flatten("channels_first"),
    "rescaling": layers.Rescaling(2.0, -1.0),
    "given statistics": layers.Normalization(mean=np.arange(6.0), variance=np.arange(1.0, 7)),
    "inverted": layers.Normalization(axis=None, mean=2.0, variance=3.0, invert=True),
    "idle": keras.Sequential(
        [layers.Dropout(0.5), layers.GaussianNoise(1), layers.AlphaDropout(0.5), layers.Identity()]
    ),
}
ON_IMAGES = {
    "residual": residual,
    "valid": layers.Conv2D(3, (3, 2), (2, 3), activation="relu"),
    "same": layers.Conv2D(3, (4, 3), (2, 3), "same", use_bias=False),
    "same with a long stride": layers.Conv2D(3, 1, 4, "same"),
    "dilated": layers.Conv2D(3, 3, dilation_rate=(2, 3)),
    "dilated same": layers.Conv2D(3, 2, padding="same", dilation_rate=(2, 3)),
    "one axis": as_sequence(layers.Conv1D(3, 4, 2, "same"), layers.MaxPooling1D(3)),
    "pooling one axis": as_sequence(layers.AveragePooling1D(4), layers.GlobalMaxPooling1D()),
    "max": layers.MaxPooling2D(),
    "max same": layers.MaxPooling2D(3, 2, "same"),
    "average": layers.AveragePooling2D((2, 3)),
    "average same": layers.AveragePooling2D(3, 2, "same"),
    "global max": layers.GlobalMaxPooling2D(),
    "excitation": lambda x: x * layers.GlobalAveragePooling2D(keepdims=True)(x),
    "batch norm of rows": layers.BatchNormalization(1, center=False, scale=False),
    "layer norm": layers.LayerNormalization(center=False),
    "layer norm of rows": layers.LayerNormalization(1),
    "layer norm of all": layers.LayerNormalization((1, 2, 3)),
    "group norm": layers.GroupNormalization(2),
    "instance norm": layers.GroupNormalization(-1, scale=False),
    "rms norm": layers.RMSNormalization(),
    "unit norm": layers.UnitNormalization((1, 3)),
    "softmax of pixels": layers.Softmax((1, 2)),
    "spatial dropout": layers.SpatialDropout2D(0.5),
}


@pytest.mark.parametrize("name", [*ON_VECTORS, *ON_IMAGES])
def test_acting_from_numpy_equals_keras_after_the_weights_move(name):
    space = VECTOR if name in ON_VECTORS else IMAGE
    policy = policy_of((ON_VECTORS | ON_IMAGES)[name], space)
    assert policy.unreadable is None and policy.acts_on_host
    assert_equals_keras(policy, space)


def test_a_list_of_features_acts_from_numpy():
    space = gym.spaces.Dict(camera=IMAGE, joints=VECTOR)
    policy = policy_of(lambda x: ops.concatenate([x[1], layers.Flatten()(x[0])], 1), space)
    assert policy.acts_on_host
    assert_equals_keras(policy, space)


def test_a_normalization_may_be_adapted_after_the_policy_is_built():
    policy = policy_of(layer := layers.Normalization())
    layer.adapt(observe(VECTOR, 20)["observation"] * 3 + 1)
    assert policy.acts_on_host
    assert_equals_keras(policy)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (Dense(4, name="mine"), "Dense"),
        (keras.Sequential([layers.Lambda(ops.sin, name="mine")]), "Lambda"),
        (Subclassed(None, 2), "Subclassed"),
        (layers.Dense(4, tanh, name="mine"), "Dense"),
        (layers.Dense(4, dtype="float64", name="mine"), "Dense"),
        (with_lora, "Dense"),
        slow(quantized, "Dense"),
        (layers.Conv2D(4, 3, groups=2, name="mine"), "Conv2D"),
        (as_sequence(layers.Conv1D(2, 3, padding="causal", name="mine")), "Conv1D"),
        (layers.Flatten("channels_first", name="mine"), "Flatten"),
        (layers.GroupNormalization(3, axis=1, name="mine"), "GroupNormalization"),
    ],
)
def test_a_layer_that_cannot_be_read_is_named_and_tensorflow_acts(body, kind):
    policy = policy_of(body, IMAGE)
    assert not policy.acts_on_host and policy.unreadable == f"the layer 'mine' ({kind})"
    assert_equals_keras(policy, IMAGE)


@pytest.mark.parametrize(
    ("body", "kind"),
    [
        (lambda x: layers.Dropout(0.01)(x, training=True), "Dropout"),
        (lambda x: ops.softmax(x, 0), "Softmax"),
        (lambda x: ops.reshape(ops.reshape(x, (-1, 3)), (-1, 6)), "Reshape"),
        (ops.sin, "Sin"),
    ],
)
def test_a_call_that_is_random_unknown_or_mixes_observations_is_not_read(body, kind):
    assert policy_of(body).unreadable.endswith(f"({kind})")


def test_the_check_finds_a_fault_that_initial_weights_would_hide(monkeypatch):
    monkeypatch.setitem(layer_formulas.FORMULAS, "BatchNormalization", lambda layer, x: x)
    policy = policy_of(layers.BatchNormalization(epsilon=1e-9, name="mine"))
    assert policy.unreadable == "the layer 'mine' (BatchNormalization)"


def test_nothing_is_unreadable_where_tensorflow_acts_on_purpose():
    eager, many_weights = policy_of(Dense(2), mode="eager"), policy_of(ops.sin, IMAGE, outputs=2000)
    for policy in (eager, many_weights, policy_of(layers.Conv2D(600, 3, padding="same"), IMAGE)):
        assert not policy.acts_on_host and policy.unreadable is None


def test_reading_leaves_the_model_and_the_seeds_alone():
    policy = policy_of(lambda x: layers.Dropout(0.5)(nested(x)), mode="eager")
    network, obs = policy.network, observe(VECTOR, 5)
    before = [each.numpy() for each in network.variables], network.get_config(), random.getstate()
    assert Policy(policy.encoder, network, as_is, None, obs, "graph").acts_on_host
    after = [each.numpy() for each in network.variables], network.get_config(), random.getstate()
    np.testing.assert_equal(after, before)


def test_the_list_is_data_whose_weights_are_views_of_one_vector():
    copy = policy_of(residual, IMAGE).host_copy
    slots = copy.run(observe(IMAGE, 1)["observation"])
    for slot, operation in enumerate(copy.operations):
        assert operation.kind in {"input", "weights", "constant", *KINDS}
        assert all(each < slot for each in operation.inputs)
        assert operation.shape == slots[slot].shape
    copy.load(np.full(len(copy.weights()), 7))
    assert all((each.array == 7).all() for each in copy.operations if each.kind == "weights")


def test_noisy_branches_take_the_same_noise_as_in_keras():
    def branches(x):
        deep = tfrl.NoisyDense(6, sigma=1)(tfrl.NoisyDense(4, sigma=1)(x))
        return dueling(2, tfrl.NoisyDense)(tfrl.NoisyDense(6, sigma=1)(x) - deep)

    on_host, obs = policy_of(branches), observe(VECTOR, 3)
    in_keras = Policy(on_host.encoder, on_host.network, as_is, None, obs, "eager")
    found, expected = (
        each.exploring_outputs(obs, np.random.default_rng(0)) for each in (on_host, in_keras)
    )
    assert on_host.acts_on_host and not np.allclose(found, on_host.outputs(obs))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize("body", [shared, Dense(4)])
def test_the_last_hidden_layer_comes_with_the_outputs(body):
    policy, obs = policy_of(body), observe(VECTOR, 3)
    outputs, hidden = up_to_last_hidden(policy, "graph")(obs)
    np.testing.assert_allclose(outputs, policy.network(obs["observation"]), atol=1e-5)
    np.testing.assert_allclose(outputs, policy.network.layers[-1](hidden), atol=1e-5)


def regularised(features, size):
    hidden = layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.5)
    return keras.Sequential([*hidden, layers.Dense(size, "tanh")])


@pytest.mark.parametrize(("actor", "on_host"), [(None, 1), (regularised, 1), (Subclassed, 0)])
def test_an_agent_acts_as_its_keras_model_whatever_its_weights(actor, on_host):
    agent = tiny(actor=actor)
    assert agent.policy.acts_on_host == on_host
    move_weights(agent.actor)
    np.testing.assert_allclose(agent.act(OBSERVATIONS), agent.actor(OBSERVATIONS), atol=1e-5)


@pytest.mark.parametrize("actor", [slow(None), regularised])
def test_acting_follows_learning(actor):
    agent = tiny(actor=actor)
    train(agent, gym.make("Match-v0"), 40)
    acted = agent.policy.act({"observation": OBSERVATIONS})
    np.testing.assert_allclose(acted, agent.actor(OBSERVATIONS), atol=1e-6)


def test_acting_through_tensorflow_traces_once_for_each_power_of_two():
    agent = tiny(actor=Subclassed)
    for size in [*range(1, 9)] * 2:
        obs = OBSERVATIONS[:size]
        np.testing.assert_allclose(agent.act(obs), agent.actor(obs), atol=1e-6)
    assert agent.policy.traces == 4
