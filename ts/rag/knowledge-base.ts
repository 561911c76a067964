export * from './folder/read.js';
