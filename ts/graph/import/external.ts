export * from '../onnx/tensors.js';
