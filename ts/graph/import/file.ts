export * from '../onnx/read.js';
