description: Time training steps against PyTorch, and predictions against ONNX Runtime

params:
  models: {default: [resnet18, mobilenet-v2, gpt], description: The model entries to train}
  graphs: {type: array, default: [], description: The full paths of ONNX files to predict with}
  threads: {default: [1, 2], description: The thread counts to try}
  batch_size: {default: 32, minimum: 1, description: Samples in each training step}
  steps: {default: 7, minimum: 1, description: Training steps in each run}
  repetitions: {default: 3, minimum: 1, description: Timed runs of each point}
  experiment: {default: engines, description: The experiment to record into}
  file: {default: engines.html, format: path, description: Where to write the report}

steps:
  - name: training
    matrix:
      model: $#models#$
    run: benchmark program:train-bench --model=$#model#$ --sweep.engine=native,torch --minimize=step_ms
    options:
      batch_size: $#batch_size#$
      steps: $#steps#$
      learning_rate: 0.001
      sweep.threads: $#threads#$
      repetitions: $#repetitions#$
      record_uoa: $#experiment#$

  - name: prediction
    matrix:
      graph: $#graphs#$
    run: benchmark program:infer-bench --graph=$#graph#$ --sweep.engine=native,onnxruntime --minimize=inference_ms
    options:
      sweep.threads: $#threads#$
      repetitions: $#repetitions#$
      record_uoa: $#experiment#$

  - name: report
    run: report experiment:$#experiment#$ --file=$#file#$
