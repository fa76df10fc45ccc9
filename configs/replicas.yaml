# accelerate launch --config_file configs/replicas.yaml --num_processes 8 -m interp ...
# Each process holds the whole model. Where there is no GPU, they run on the CPU.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_machines: 1
num_processes: 2
mixed_precision: "no"
