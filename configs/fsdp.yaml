# accelerate launch --config_file configs/fsdp.yaml --num_processes 8 -m interp train ...
# For several machines, add --num_machines, --machine_rank and --main_process_ip.
compute_environment: LOCAL_MACHINE
distributed_type: FSDP
num_machines: 1
num_processes: 2
# --dtype sets the precision.
mixed_precision: "no"
fsdp_config:
  fsdp_version: 2
  fsdp_auto_wrap_policy: TRANSFORMER_BASED_WRAP
  fsdp_reshard_after_forward: true
  fsdp_offload_params: false
  fsdp_state_dict_type: SHARDED_STATE_DICT
  # Every process checks the model, and samples from it, before it is sharded.
  fsdp_cpu_ram_efficient_loading: false
