export * from './method.js';
