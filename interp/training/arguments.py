"""The trainer arguments that every recipe shares."""

from typing import Any

from interp import processes
from interp.training.config import TrainConfig
from interp.training.trainable_model import TrainableModel


def shared_arguments(
    trainable: TrainableModel, config: TrainConfig, scratch: str
) -> dict[str, Any]:
    """The keywords of `TrainingArguments`. `scratch` is a temporary folder for the trainer."""
    device = trainable.model.device.type
    parts = config.micro_batches * processes.count()
    # A dense Granite has a router's settings, and a router's loss would turn prefix sharing off.
    is_dense = getattr(trainable.model.runtime.config, "num_local_experts", None) == 0
    return {
        **({"router_aux_loss_coef": 0.0} if is_dense else {}),
        "output_dir": scratch,
        "max_steps": config.steps,
        "per_device_train_batch_size": config.batch_size // parts,
        "gradient_accumulation_steps": config.micro_batches,
        "learning_rate": config.learning_rate,
        "warmup_steps": config.steps // 20,
        "seed": config.seed,
        "use_cpu": device == "cpu",
        "bf16": trainable.mixed_precision,
        "activation_checkpointing": device == "cuda",
        "dataloader_pin_memory": device == "cuda",
        "ddp_find_unused_parameters": hasattr(
            trainable.model.runtime.config, "num_experts_per_tok"
        ),
        # The trainer's checkpoints hold pickles and can be left half written, so we write ours.
        "save_strategy": "no",
        "logging_steps": 1,
        "disable_tqdm": True,
        "report_to": "none",
    }
