export * from './folder/options.js';
