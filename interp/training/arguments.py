"""The trainer arguments that every recipe shares."""

from typing import Any

from interp import processes
from interp.training.config import TrainConfig
from interp.training.trainable_model import TrainableModel


def shared_arguments(
    student: TrainableModel, settings: TrainConfig, scratch: str
) -> dict[str, Any]:
    device = student.model.device.type
    parts = settings.micro_batches * processes.count()
    return {
        "output_dir": scratch,
        "max_steps": settings.steps,
        "per_device_train_batch_size": settings.batch_size // parts,
        "gradient_accumulation_steps": settings.micro_batches,
        "learning_rate": settings.learning_rate,
        "warmup_steps": settings.steps // 20,
        "seed": settings.seed,
        "use_cpu": device == "cpu",
        "bf16": student.mixed_precision,
        "activation_checkpointing": device == "cuda",
        "dataloader_pin_memory": device == "cuda",
        "ddp_find_unused_parameters": hasattr(student.model.runtime.config, "num_experts_per_tok"),
        # The trainer's own checkpoints hold pickles, and are not published whole.
        "save_strategy": "no",
        "logging_steps": 1,
        "disable_tqdm": True,
        "report_to": "none",
    }
