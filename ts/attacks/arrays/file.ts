export * from '../array-files.js';
