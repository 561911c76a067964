export * from './onnx/write.js';
