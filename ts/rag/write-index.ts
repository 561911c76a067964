export * from './folder/write.js';
