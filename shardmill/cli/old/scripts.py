"""Each script's flags and defaults, for each dialect: each repository that has the script.

A flag is written `name=default`, `name=default|other` for choices, `name:int` or `name` without a
default, or `name!` if it is required.
"""

import dataclasses
from collections.abc import Mapping

BERT, ALBERT, TF2, TAPAS, NQ = "bert", "albert", "albert_tf2", "tapas", "bert_joint"


@dataclasses.dataclass(frozen=True)
class Script:
    """One older script. `run` is `module:function` in this package; `extras` are flags we add."""

    run: str
    purpose: str
    dialects: Mapping[str, str]
    extras: str = ""


LOGGING = "logtostderr=false alsologtostderr=false verbosity"
"""The logging flags that Abseil adds to every script."""
_FOR_DATA = "num_workers:int max_bad_fraction:float"
_FOR_TRAINING = "gradient_accumulation_steps=1 max_bad_fraction:float overwrite=false"
_TPU = "use_tpu=false tpu_name tpu_zone gcp_project master num_tpu_cores=8 iterations_per_loop=1000"
_MASKING = (
    "input_file! output_file! do_lower_case=true max_predictions_per_seq=20 masked_lm_prob=0.15 "
    "short_seq_prob=0.1 random_seed=12345"
)
_ALBERTS_MASKING = (
    f"{_MASKING} vocab_file max_seq_length=512 dupe_factor=40 do_whole_word_mask=true ngram=3 "
    "random_next_sentence=false do_permutation=false"
)
_ESTIMATOR = f"output_dir! init_checkpoint {_TPU}"
_ALBERTS_MODEL = "albert_config_file albert_hub_module_handle vocab_file spm_model_file"
_FINE_TUNING = "do_lower_case=true train_batch_size=32 learning_rate=5e-5"
_TF2_TRAINER = (
    "albert_config_file! init_checkpoint strategy_type=one|mirror warmup_proportion=0.1 "
    "weight_decay=0.01 adam_epsilon=1e-6"
)
_TF2_FINE_TUNING = (
    f"{_TF2_TRAINER} {_FINE_TUNING} input_meta_data_path! spm_model_file vocab_file "
    "num_train_epochs=3.0 optimizer=adamw|lamb enable_xla=false custom_training_loop=false seed=42"
)
_PRETRAINING = f"{_ESTIMATOR} input_file! max_predictions_per_seq=20 max_eval_steps=100"
_STEPS = "do_train=false do_eval=false do_predict=false eval_batch_size=8"
_CLASSIFIER = (
    f"{_ESTIMATOR} {_FINE_TUNING} {_STEPS} data_dir! task_name! predict_batch_size=8 "
    "save_checkpoints_steps=1000 xnli_language=zh"
)
_WINDOWS = "doc_stride=128 max_query_length=64"
_ANSWERS = (
    "predict_file max_seq_length=384 predict_batch_size=8 n_best_size=20 max_answer_length=30 "
    "null_score_diff_threshold:float"
)
_SQUAD = (
    f"{_ESTIMATOR} {_FINE_TUNING} {_WINDOWS} {_ANSWERS} train_file do_train=false "
    "do_predict=false num_train_epochs=3.0 warmup_proportion=0.1 save_checkpoints_steps=1000"
)
_ALBERTS_SQUAD = (
    f"{_SQUAD} {_ALBERTS_MODEL} train_feature_file predict_feature_file "
    "predict_feature_left_file start_n_top=5 end_n_top=5 dropout_prob=0.1 verbose_logging=false"
)

_RUN_CLASSIFIER = Script(
    "classifier:run_classifier",
    "Fine-tunes, scores and predicts for a GLUE task.",
    {
        BERT: f"{_CLASSIFIER} bert_config_file! vocab_file! max_seq_length=128 "
        "num_train_epochs=3.0 warmup_proportion=0.1 tpu_job_name",
        ALBERT: f"{_CLASSIFIER} {_ALBERTS_MODEL} max_seq_length=512 cached_dir train_step=1000 "
        "warmup_step=0 optimizer=adamw|lamb keep_checkpoint_max=5 export_dir "
        "num_train_epochs:float warmup_proportion:float use_pooled_output=true",
        TF2: f"{_TF2_FINE_TUNING} {_STEPS} output_dir! train_data_path eval_data_path "
        "predict_data_path input_data_dir task_name max_seq_length=512 classifier_dropout=0.1 "
        "xnli_language=zh",
    },
    _FOR_TRAINING,
)


def _alberts_squad(version: int) -> Script:
    flags = f"{_ALBERTS_SQUAD} version_2_with_negative={str(version == 2).lower()}"
    return Script(
        "squad:run_squad", f"The same for version {version}.", {ALBERT: flags}, _FOR_TRAINING
    )


SCRIPTS = {
    "create_pretraining_data": Script(
        "data:create_pretraining_data",
        "Writes masked examples.",
        {
            BERT: f"{_MASKING} vocab_file max_seq_length=128 dupe_factor=10 "
            "do_whole_word_mask=false tokenization=wordpiece|sentencepiece sp_model_file "
            "max_ngram_size:int gzip_compress=false use_v2_feature_names=false",
            ALBERT: f"{_ALBERTS_MASKING} spm_model_file favor_shorter_ngram=true input_file_mode",
            TF2: f"{_ALBERTS_MASKING} spm_model_file favor_shorter_ngram=false "
            "meta_data_file_path!",
        },
        _FOR_DATA,
    ),
    "create_finetuning_data": Script(
        "data:create_finetuning_data",
        "Writes the records and meta data of a GLUE task or of SQuAD.",
        {
            TF2: "fine_tuning_task_type=classification|squad input_data_dir "
            f"classification_task_name=MNLI squad_data_file {_WINDOWS} "
            "version_2_with_negative=false spm_model_file vocab_file train_data_output_path! "
            "eval_data_output_path test_data_output_path meta_data_file_path! do_lower_case=true "
            "max_seq_length=128 mnli_type=matched|mismatched xnli_language=zh"
        },
        _FOR_DATA,
    ),
    "prepare_nq_data": Script(
        "data:prepare_nq_data",
        "Writes the windows of Natural Questions.",
        {
            NQ: "input_jsonl! output_tfrecord! vocab_file! is_training=true max_examples=0 "
            f"do_lower_case=true max_seq_length=384 {_WINDOWS} include_unknowns=-1.0 "
            "max_contexts=48 max_position=50 skip_nested_contexts=true"
        },
        _FOR_DATA,
    ),
    "run_pretraining": Script(
        "pretraining:run_pretraining",
        "Pretrains on masked examples.",
        {
            BERT: f"{_PRETRAINING} bert_config_file! max_seq_length=128 do_train=false "
            "do_eval=false train_batch_size=32 eval_batch_size=8 learning_rate=5e-5 "
            "num_train_steps=100000 num_warmup_steps=10000 save_checkpoints_steps=1000",
            ALBERT: f"{_PRETRAINING} albert_config_file! max_seq_length=512 do_train=true "
            "do_eval=false train_batch_size=4096 eval_batch_size=64 optimizer=lamb|adamw "
            "learning_rate=0.00176 num_train_steps=125000 num_warmup_steps=3125 "
            "save_checkpoints_steps=5000 keep_checkpoint_max=5 poly_power=1.0 start_warmup_step=0 "
            "init_from_group0=false masked_lm_budget=0.0 export_dir",
            TF2: f"{_TF2_TRAINER} input_files! meta_data_file_path output_dir! max_seq_length=512 "
            "max_predictions_per_seq=20 do_train=true do_eval=false train_batch_size=128 "
            "eval_batch_size=64 optimizer=lamb|adamw learning_rate=0.00176 num_train_epochs=1.0",
        },
        _FOR_TRAINING,
    ),
    "run_classifier": _RUN_CLASSIFIER,
    "run_classifer": dataclasses.replace(
        _RUN_CLASSIFIER, purpose="The same, as ALBERT-TF2.0 spells it."
    ),
    "run_squad": Script(
        "squad:run_squad",
        "Fine-tunes and predicts for SQuAD.",
        {
            BERT: f"{_SQUAD} bert_config_file! vocab_file! version_2_with_negative=false "
            "verbose_logging=false",
            ALBERT: f"{_ALBERTS_SQUAD} version_2_with_negative:bool",
            TF2: f"{_TF2_FINE_TUNING} {_ANSWERS} mode=train_and_predict|train|predict model_dir! "
            "train_data_path start_n_top=5 end_n_top=5 squad_dropout=0.1 "
            "version_2_with_negative:bool",
        },
        _FOR_TRAINING,
    ),
    "run_squad_v1": _alberts_squad(1),
    "run_squad_v2": _alberts_squad(2),
    "converter": Script(
        "converter:convert",
        "Turns a TF-Hub module of ALBERT into tf2_model.h5.",
        {
            TF2: "tf_hub_path! model_type=albert_encoder|albert version=2|1 "
            "model=base|large|xlarge|xxlarge"
        },
    ),
    "run_task_main": Script(
        "tables:run_task_main",
        "Creates data, trains and predicts for one of TAPAS's tasks.",
        {
            TAPAS: "task!=sqa|wtq|wikisql|wikisql_supervised|tabfact output_dir! input_dir "
            "mode!=create_data|train|predict_and_evaluate|predict|evaluate model_dir "
            f"bert_vocab_file bert_config_file init_checkpoint tapas_verbosity {_TPU} "
            "test_batch_size=32 train_batch_size:int test_mode=false tf_random_seed:int "
            "max_seq_length=512 loop_predict=false compression_type=GZIP prune_columns=false "
            "reset_position_index_per_cell:bool use_document_title=false "
            "update_answer_coordinates=false"
        },
        _FOR_TRAINING,
    ),
}

_CLOUD = "Give the TPU's grpc:// address as --tpu_name, or run on the TPU's own machine"
_JOINT = "Answers are chosen among the best --n_best_size starts and ends"
REFUSED = {
    "do_permutation": "Only masked words are predicted",
    "favor_shorter_ngram": "Runs of n words are always drawn with a chance that goes as 1/n",
    "use_v2_feature_names": "Records have the features input_ids and segment_ids",
    "max_position": "The markers always count up to 50",
    "skip_nested_contexts": "Only top-level candidates are read",
    "poly_power": "The rate falls in a straight line",
    "start_warmup_step": "The warm-up starts at the first update",
    "init_from_group0": "A checkpoint must have every group's weights",
    "masked_lm_budget": "Masks come from the records",
    "export_dir": "Run `shardmill export` on the folder shardmill/run afterwards",
    "use_pooled_output": "A classifier always reads the pooled [CLS]",
    "prune_columns": "A table loses words and rows to fit, but no columns",
    "use_document_title": "A question is asked without its page's title",
    "update_answer_coordinates": "An answer's cells are never moved",
    **dict.fromkeys(("tpu_zone", "gcp_project", "tpu_job_name"), _CLOUD),
    **dict.fromkeys(("start_n_top", "end_n_top"), _JOINT),
}
"""Flags that must keep their default, and why."""

WITHOUT_EFFECT = {
    "iterations_per_loop": "each call makes about a second's worth of updates",
    "custom_training_loop": "there is only one loop",
    "num_tpu_cores": "all of a TPU's cores are used",
    "keep_checkpoint_max": "the last two checkpoints are kept",
    "input_file_mode": "a file's encoding is found from its bytes",
    "predict_feature_left_file": "nothing is pickled, so that file is not written",
    "loop_predict": "the saved model predicts once, and nothing waits for a later one",
    **dict.fromkeys(
        ("verbose_logging", "tapas_verbosity", "verbosity"), "there is one level of logging"
    ),
    **dict.fromkeys(("logtostderr", "alsologtostderr"), "the log always goes to standard error"),
}
"""Flags that never affected a result, and have no counterpart here. Each gets a warning."""
