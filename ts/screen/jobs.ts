export * from './concurrency.js';
