export * from './preprocessor.js';
